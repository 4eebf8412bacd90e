package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

// The static workload of SPECweb99. Each directory has four classes of nine
// files: 0.1 to 0.9 KiB, 1 to 9, 10 to 90 and 100 to 900. Directories are
// Zipf-popular with an exponent of 1, and each class has a fixed share.
var classShares = [...]float64{0.35, 0.50, 0.14, 0.01}

const filesPerClass = 9

type fileID struct{ dir, class, index int }

func (f fileID) path() string {
	return fmt.Sprintf("/dir%05d/class%d_%d.html", f.dir, f.class, f.index)
}

func (f fileID) size() int {
	tenths := 1024 * (f.index + 1)
	for range f.class {
		tenths *= 10
	}
	return tenths / 10
}

// writeFiles builds the file set under root. A file that is there at the right size is kept.
func writeFiles(root string, dirs int) error {
	random := rand.NewChaCha8([32]byte{})
	for dir := range dirs {
		for n := range len(classShares) * filesPerClass {
			f := fileID{dir, n / filesPerClass, n % filesPerClass}
			name := filepath.Join(root, f.path())
			if info, err := os.Stat(name); err == nil && info.Size() == int64(f.size()) {
				continue
			}
			body := make([]byte, f.size())
			_, _ = random.Read(body) // it cannot fail
			if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
				return err
			}
			if err := writeSynced(name, body); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeSynced leaves the kernel nothing to write back during a timing.
func writeSynced(name string, body []byte) error {
	f, err := os.Create(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Write(body); err != nil {
		return err
	}
	return f.Sync()
}

// drawRequests returns n requests, the same on every run.
func drawRequests(dirs, n int) []fileID {
	random := rand.New(rand.NewPCG(1, 1))
	zipf := make([]float64, dirs)
	for rank := range zipf {
		zipf[rank] = 1 / float64(rank+1)
	}
	dir, class := chooser(random, zipf), chooser(random, classShares[:])
	requests := make([]fileID, n)
	for i := range requests {
		requests[i] = fileID{dir(), class(), random.IntN(filesPerClass)}
	}
	return requests
}

// chooser returns a function that draws an index in proportion to its weight.
func chooser(random *rand.Rand, weights []float64) func() int {
	sums := slices.Clone(weights)
	for i := 1; i < len(sums); i++ {
		sums[i] += sums[i-1]
	}
	return func() int {
		i, _ := slices.BinarySearch(sums, random.Float64()*sums[len(sums)-1])
		return i
	}
}

// writeRequests writes one path a line, for wrk's script.
func writeRequests(name string, requests []fileID) error {
	f, err := os.Create(name)
	if err != nil {
		return err
	}
	defer f.Close()
	w := bufio.NewWriter(f)
	for _, r := range requests {
		fmt.Fprintln(w, r.path())
	}
	return w.Flush()
}
