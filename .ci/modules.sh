# What the other scripts here know of the modules. They source it, at the top of the repository.

root=github.com/waggle/waggle

# The directory of every module, and of those that programs import besides the root.
mapfile -t modules < <(sed -n '/^use (/,/^)/s/^\t//p' go.work)
libraries=(sim waggle*/go.mod)
libraries=("${libraries[@]%/go.mod}")

# fetch_from makes the go command fetch these modules from a git repository on this machine.
fetch_from() {
	export GOPRIVATE=${root%/*} GIT_CONFIG_COUNT=1
	export GIT_CONFIG_KEY_0=url.file://$1.insteadOf GIT_CONFIG_VALUE_0=https://$root
}
