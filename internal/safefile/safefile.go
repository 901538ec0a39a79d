// Package safefile writes files atomically and durably.
package safefile

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	defaultMode = 0o666 // before the umask
	bufferSize  = 64 << 10
)

// Write replaces path with what fill writes, as [Create] describes.
func Write(path string, fill func(io.Writer) error) error { return write(path, nil, fill) }

// Copy replaces the file at destination with the contents and permissions of source.
func Copy(destination, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return write(destination, info, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}

func write(path string, template fs.FileInfo, fill func(io.Writer) error) error {
	f, err := create(path, template)
	if err != nil {
		return err
	}
	defer f.Discard()
	if err := fill(f); err != nil {
		return err
	}
	return f.Commit()
}

// A File holds the new contents of a path until Commit.
type File struct {
	path   string // as the caller named it
	target string // what the temporary file replaces; empty for a stream
	file   *os.File
	buffer *bufio.Writer
}

// Create starts new contents for path, following symbolic links. An existing file keeps
// its permissions, and is unchanged until Commit. A device, a pipe or an open
// descriptor such as /dev/stdout is written to directly.
func Create(path string) (*File, error) { return create(path, nil) }

// create takes the permissions from template, or else from the existing file.
func create(path string, template fs.FileInfo) (*File, error) {
	f := &File{path: path}
	if err := f.open(template); err != nil {
		f.Discard()
		return nil, f.wrap(err)
	}
	f.buffer = bufio.NewWriterSize(f.file, bufferSize)
	return f, nil
}

func (f *File) open(template fs.FileInfo) error {
	destination, err := Resolve(f.path)
	switch {
	case err != nil:
	case destination.Descriptor >= 0:
		f.file, err = duplicate(destination.Descriptor, f.path)
	case destination.IsStream():
		f.file, err = os.OpenFile(f.path, os.O_WRONLY, 0)
	default:
		f.target = destination.Path
		template = cmp.Or(template, destination.Info)
		err = f.createTemporary(filepath.Dir(f.target), template)
		if err != nil && destination.Info != nil && IsWritable(f.target) { // only its directory is read-only
			err = f.createTemporary(os.TempDir(), template)
		}
	}
	return err
}

func (f *File) createTemporary(directory string, template fs.FileInfo) (err error) {
	mode := fs.FileMode(defaultMode)
	if template != nil {
		mode = template.Mode().Perm()
	}
	f.file, err = os.OpenFile(filepath.Join(directory, ".descent-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil || template == nil {
		return err
	}
	return f.file.Chmod(mode) // the umask must not narrow it
}

func (f *File) Write(p []byte) (int, error) {
	n, err := f.buffer.Write(p)
	return n, f.wrap(err)
}

// Commit renames the new contents over the path. A file that cannot be renamed
// over, such as a bind mount, is overwritten in place, which is not atomic.
func (f *File) Commit() error { return f.wrap(f.commit()) }

func (f *File) commit() error {
	if err := f.buffer.Flush(); err != nil {
		return err
	}
	if f.target == "" {
		return f.file.Close()
	}
	if err := cmp.Or(f.file.Sync(), f.file.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.file.Name(), f.target); err != nil {
		if !IsWritable(f.target) {
			return err
		}
		return overwrite(f.target, f.file.Name())
	}
	// Not every platform and file system can sync a directory, and the rename has succeeded either way.
	if directory, err := os.Open(filepath.Dir(f.target)); err == nil {
		_, _ = directory.Sync(), directory.Close()
	}
	return nil
}

// overwrite copies source over an existing file. It appends the extra length
// first, so that a full disk leaves the old contents intact.
func overwrite(destination, source string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(destination, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer to.Close()
	newSize, newErr := from.Seek(0, io.SeekEnd)
	oldSize, oldErr := to.Seek(0, io.SeekEnd)
	if err := cmp.Or(newErr, oldErr); err != nil {
		return err
	}
	copyRange := func(offset, length int64) error {
		_, err := io.Copy(io.NewOffsetWriter(to, offset), io.NewSectionReader(from, offset, length))
		return err
	}
	common := min(oldSize, newSize)
	if err := copyRange(common, newSize-common); err != nil {
		return errors.Join(err, to.Truncate(oldSize))
	}
	if err := copyRange(0, common); err != nil {
		return err
	}
	return cmp.Or(to.Truncate(newSize), to.Sync())
}

// Discard drops the new contents, unless they have been committed.
func (f *File) Discard() {
	if f.file == nil {
		return
	}
	_ = f.file.Close()
	if f.target != "" {
		_ = os.Remove(f.file.Name())
	}
}

// wrap names the caller's path in place of the temporary file's.
func (f *File) wrap(err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", f.path, err)
}
