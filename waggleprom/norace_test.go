//go:build !race

package waggleprom_test

const raceDetector = false
