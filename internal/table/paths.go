package table

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	errNoFiles       = errors.New("no file matches")
	errDuplicatePath = errors.New("would count its rows twice")
	errVersionedData = errors.New("its files include replaced and deleted rows: export the current version as Parquet")
)

// Expand replaces each directory by the files under it, and each pattern, such as
// part-*.csv, by the files that match it. Both are sorted by name, and skip hidden names.
func Expand(names []string) (paths []string, err error) {
	for _, name := range names {
		count := len(paths)
		for _, match := range matchPattern(name) {
			paths, err = appendFiles(paths, match)
			if err != nil {
				return nil, err
			}
		}
		if len(paths) == count {
			return nil, fmt.Errorf("%w %s", errNoFiles, name)
		}
	}
	seen := map[string]bool{}
	for _, path := range paths {
		if seen[filepath.Clean(path)] {
			return nil, fmt.Errorf("%s is named twice, which %w", path, errDuplicatePath)
		}
		seen[filepath.Clean(path)] = true
	}
	return paths, nil
}

// matchPattern returns the name itself if it exists or is no pattern.
func matchPattern(name string) []string {
	if _, err := os.Stat(name); err == nil || !strings.ContainsAny(name, "*?[") {
		return []string{name}
	}
	matches, _ := filepath.Glob(name) // a malformed pattern matches nothing
	return slices.DeleteFunc(matches, func(path string) bool { return hasHiddenMatch(path, filepath.Clean(name)) })
}

// hasHiddenMatch reports whether a part of path is hidden, and its part of the pattern does not ask for that.
func hasHiddenMatch(path, pattern string) bool {
	for ; pattern != filepath.Dir(pattern); path, pattern = filepath.Dir(path), filepath.Dir(pattern) {
		if isHidden(filepath.Base(path)) && !isHidden(filepath.Base(pattern)) {
			return true
		}
	}
	return false
}

// isHidden follows Spark, which writes _SUCCESS, _metadata and .crc files beside the data, and allows a partition such as _year=2024.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}

// transactionLogs are the directories in which Delta Lake and Hudi record which files are current.
var transactionLogs = []string{"_delta_log", ".hoodie"}

// appendFiles appends path, or the files under it if it is a directory.
func appendFiles(paths []string, path string) ([]string, error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return append(paths, path), nil //nolint:nilerr // opening the file reports the error
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if slices.Contains(transactionLogs, entry.Name()) {
			return nil, fmt.Errorf("%s is a table with a transaction log, so %w", path, errVersionedData)
		}
		if isHidden(entry.Name()) {
			continue
		}
		child := filepath.Join(path, entry.Name())
		if _, err := os.Stat(child); err != nil {
			return nil, err // a dangling or cyclic link
		}
		paths, err = appendFiles(paths, child)
		if err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// Name is what messages call a set of files.
func Name(paths []string) string {
	if len(paths) == 1 {
		return paths[0]
	}
	return fmt.Sprintf("%s and %d more", paths[0], len(paths)-1)
}
