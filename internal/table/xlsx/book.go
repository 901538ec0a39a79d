// Package xlsx reads the typed cells of an Office Open XML workbook (ECMA-376).
package xlsx

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/flate"

	"github.com/descent/descent/internal/table/unpack"
)

const (
	// MaxBytes limits the uncompressed size of a workbook, and the size of a sheet as CSV.
	MaxBytes = 1 << 30
	// maxCells limits a sheet's cells, counting the blank ones above the last value of each column.
	maxCells = 1 << 26
)

// Errors of Open and ReadSheet.
var (
	ErrCorrupt     = errors.New("the workbook is corrupt or truncated")
	ErrUnsupported = errors.New("the archive is not an .xlsx workbook")
	ErrTooLarge    = fmt.Errorf("the workbook exceeds the limit of %d MiB uncompressed or %d cells in a sheet: save the sheet as CSV", MaxBytes>>20, maxCells)
)

func wrapReadError(err error) error {
	switch {
	case err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, ErrTooLarge):
		return ErrTooLarge
	}
	return fmt.Errorf("%w: %w", ErrCorrupt, err)
}

// SheetInfo identifies one sheet of a workbook.
type SheetInfo struct {
	Name   string
	Hidden bool
	part   string
}

// A Book is an open workbook.
type Book struct {
	Sheets []SheetInfo

	parts       map[string]*zip.File // by name in lower case
	formats     []numberFormat       // by style index
	date1904    bool                 // serial numbers count days from 1904, not 1900
	strings     stringTable
	sharedCount int // strings that cells may refer to by index
}

// Open reads all of a workbook but its sheets.
func Open(ctx context.Context, archive *io.SectionReader) (*Book, error) {
	r, err := zip.NewReader(archive, archive.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, wrapReadError(err)
	}
	r.RegisterDecompressor(zip.Deflate, flate.NewReader)
	b := &Book{parts: map[string]*zip.File{}}
	var uncompressedSize uint64
	for _, f := range r.File {
		b.parts[resolvePart("", f.Name)] = f
		uncompressedSize += min(f.UncompressedSize64, MaxBytes+1)
	}
	switch {
	case b.parts["/xl/workbook.bin"] != nil || b.parts["/content.xml"] != nil:
		return nil, fmt.Errorf("%w: save an .xlsb or OpenDocument workbook as .xlsx or CSV", ErrUnsupported)
	case b.parts["/[content_types].xml"] == nil:
		return nil, fmt.Errorf("%w: extract it, or pipe it through unzip -p and give - as the file", ErrUnsupported)
	case uncompressedSize > MaxBytes:
		return nil, ErrTooLarge
	}
	return b, wrapReadError(b.readWorkbook(ctx))
}

// resolvePart resolves the target of a relationship from a part in the given directory.
func resolvePart(directory, target string) string {
	if target = strings.ToLower(strings.ReplaceAll(target, `\`, "/")); path.IsAbs(target) {
		directory = ""
	}
	return path.Join("/", directory, target)
}

func (b *Book) openPart(part string) (io.ReadCloser, error) {
	if b.parts[part] == nil {
		return nil, fmt.Errorf("it lacks the part %q", part)
	}
	return b.parts[part].Open()
}

// unmarshalPart reads a small part.
func (b *Book) unmarshalPart(part string, into any) error {
	r, err := b.openPart(part)
	if err != nil {
		return err
	}
	defer r.Close()
	return xml.NewDecoder(r).Decode(into)
}

// scanPart reads a large part, which another goroutine decompresses concurrently.
func (b *Book) scanPart(ctx context.Context, part string, read func(*scanner) error) error {
	r, err := b.openPart(part)
	if err != nil {
		return err
	}
	ahead := unpack.NewPrefetcher(ctx, r, nil)
	defer ahead.Close()
	s := newScanner(ahead)
	err = read(s)
	return cmp.Or(s.readError(), err)
}

// readRelationships returns the parts that a part refers to, by the id of each relationship and by the last word of its type.
func (b *Book) readRelationships(part string) (byID, byType map[string]string, err error) {
	var links struct {
		Relationship []struct {
			ID     string `xml:"Id,attr"`
			Type   string `xml:",attr"`
			Target string `xml:",attr"`
		}
	}
	directory, name := path.Split(part)
	err = b.unmarshalPart(directory+"_rels/"+name+".rels", &links)
	byID, byType = map[string]string{}, map[string]string{}
	for _, link := range links.Relationship {
		if target := resolvePart(directory, link.Target); b.parts[target] != nil {
			byID[link.ID], byType[path.Base(link.Type)] = target, target
		}
	}
	return byID, byType, err
}

func (b *Book) readWorkbook(ctx context.Context) error {
	_, rootParts, err := b.readRelationships("/")
	if err != nil {
		return err
	}
	var workbook struct {
		XMLName    xml.Name `xml:"workbook"`
		Properties struct {
			Date1904 bool `xml:"date1904,attr"`
		} `xml:"workbookPr"`
		Sheets []struct {
			Name  string `xml:"name,attr"`
			State string `xml:"state,attr"`
			ID    string `xml:"id,attr"`
		} `xml:"sheets>sheet"`
	}
	sheets, parts, err := b.readRelationships(rootParts["officeDocument"])
	if err != nil {
		return err
	}
	if err := b.unmarshalPart(rootParts["officeDocument"], &workbook); err != nil {
		return err
	}
	b.date1904 = workbook.Properties.Date1904
	for _, s := range workbook.Sheets {
		b.Sheets = append(b.Sheets, SheetInfo{string(appendUnescaped(nil, []byte(s.Name))), s.State != "" && s.State != "visible", sheets[s.ID]})
	}
	if part, ok := parts["styles"]; ok {
		err = b.readStyles(part)
	}
	if part, ok := parts["sharedStrings"]; ok && err == nil {
		err = b.scanPart(ctx, part, b.readSharedStrings)
	}
	return err
}

func (b *Book) readSharedStrings(s *scanner) error {
	var text []byte
	for s.next() {
		if s.isStart("si") {
			text = s.appendRichText(text[:0], "si")
			b.sharedCount = b.strings.add(text) + 1
		}
	}
	return nil
}
