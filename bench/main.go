// Command bench measures Waggle beside its peers.
package main

func main() {}
