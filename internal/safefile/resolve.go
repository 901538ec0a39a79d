package safefile

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

const maxSymlinks = 40 // as on Linux

// A Destination is what writing to a path would write to.
type Destination struct {
	Path       string      // with symbolic links followed, dangling ones included
	Info       fs.FileInfo // nil if nothing exists there
	Descriptor int         // the open descriptor that the path names, or -1
}

// IsStream reports whether a write would go to a descriptor, device or pipe, and so replace nothing.
func (d Destination) IsStream() bool {
	return d.Descriptor >= 0 || d.Info != nil && !d.Info.Mode().IsRegular()
}

// Resolve finds the destination of a path, whose directory must exist.
func Resolve(path string) (Destination, error) {
	info, _ := os.Stat(path)
	descriptors, _ := os.Stat("/dev/fd")
	for range maxSymlinks {
		directory, name := filepath.Split(path) // Dir would cancel a ".." against a link
		directory, err := filepath.EvalSymlinks(cmp.Or(directory, "."))
		if err != nil {
			return Destination{}, err
		}
		path = filepath.Join(directory, name)
		directoryInfo, _ := os.Stat(directory)
		if descriptor, err := strconv.Atoi(name); err == nil && os.SameFile(directoryInfo, descriptors) {
			return Destination{path, info, descriptor}, nil
		}
		target, err := os.Readlink(path)
		if err != nil {
			return Destination{path, info, -1}, nil //nolint:nilerr // it is no link
		}
		path = target
		if !filepath.IsAbs(target) {
			path = directory + string(filepath.Separator) + target
		}
	}
	return Destination{}, errors.New("too many levels of symbolic links")
}

// IsWritable reports whether path is an existing file that may be opened for writing.
// A file without any write permission is not writable, even by root.
func IsWritable(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode().Perm()&0o222 == 0 {
		return false
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	return err == nil && file.Close() == nil
}
