package table

import (
	"bytes"
	"errors"
	"io"
)

const magicBytes = 512 // enough to identify any format

// unsupportedFormats lists the magic numbers of files that are mistaken for a readable table.
var unsupportedFormats = []struct{ magic, message string }{
	{"\xd0\xcf\x11\xe0", "it is an old (.xls) or password-protected workbook: save it as .xlsx or CSV"},
	{"\xfd7zXZ\x00", "xz is not supported: pipe it through xzcat and give - as the file"},
	{"7z\xbc\xaf", "it is a 7-Zip archive: extract it first"},
	{"%PDF-", "it is a PDF document, not a table"},
	{"ARROW1", "it is an Arrow (Feather) file: save it as Parquet or CSV"},
	{"SQLite format 3", "it is an SQLite database: export a table as CSV"},
	{"\x93NUMPY", "it is a NumPy array: save it as CSV or Parquet"},
	{"<!DOCTYPE", "it is a web page, not a table: download the raw file"},
	{"<!doctype", "it is a web page, not a table: download the raw file"},
	{"<html", "it is a web page, not a table: download the raw file"},
	{"<?xml", "it is XML: save the table as CSV or .xlsx"},
	{"version https://git-lfs", "it is a Git LFS pointer: fetch the data with git lfs pull"},
}

// detectFormat opens the input as the format that its content shows.
func (s *Source) detectFormat() (format, error) {
	release, err := s.input.peek()
	if err != nil {
		return nil, err
	}
	defer release()
	magic, err := readUpTo(io.NewSectionReader(s.input.peeked, 0, magicBytes), magicBytes)
	if err != nil {
		return nil, err
	}
	for _, f := range unsupportedFormats {
		if bytes.HasPrefix(magic, []byte(f.magic)) {
			return nil, errors.New(f.message)
		}
	}
	const tarMagicOffset = 257
	if bytes.HasPrefix(magic[min(len(magic), tarMagicOffset):], []byte("ustar")) {
		return nil, errors.New("it is a tar archive: extract it first")
	}
	switch {
	case bytes.HasPrefix(magic, []byte("PAR1\x15")):
		return openParquet(s)
	case bytes.HasPrefix(magic, []byte("PK\x03\x04")):
		return openWorkbook(s)
	}
	text, err := openText(s, s.input, magic)
	if err != nil {
		return nil, err
	}
	defer func() { text.head = nil }() // many files may be open
	switch {
	case s.settings.delimiter != 0:
	case isJSON(text.head):
		return openJSONLines(text)
	case isARFF(text.head):
		return openARFF(text)
	case s.settings.header != headerPresent && isLIBSVM(text.head):
		return openLIBSVM(text), nil
	}
	return openDelimited(text, s.settings.delimiter)
}
