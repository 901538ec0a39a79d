package table

import (
	"bufio"
	"cmp"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	parquetformat "github.com/parquet-go/parquet-go/format"
)

// A rowGroup is a Parquet row group with the locations of its column chunks.
type rowGroup struct {
	parquet.RowGroup
	chunks  []parquetformat.ColumnChunk
	content io.ReaderAt
}

// A pageHeaderReader reads the page headers of a column chunk. It is needed only for version 2 pages
// of nulls, whose empty data section some writers leave uncompressed and parquet-go fails to decompress.
type pageHeaderReader struct {
	content   io.ReaderAt
	offset    int64 // of the next header
	end       int64
	dataPages int // before offset
}

func (g *rowGroup) newPageHeaderReader(column int) pageHeaderReader {
	chunk := &g.chunks[column].MetaData
	start := cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset)
	return pageHeaderReader{content: g.content, offset: start, end: start + chunk.TotalCompressedSize}
}

// findNullPage reports whether the data page of the given index has only nulls and no data, and returns its row count.
// The index must increase from call to call.
func (r *pageHeaderReader) findNullPage(index int) (rowCount int, ok bool) {
	const bufferBytes = 512
	for r.offset < r.end {
		var header parquetformat.PageHeader
		input := new(thrift.CompactProtocol).NewReader(bufio.NewReaderSize(io.NewSectionReader(r.content, r.offset, r.end-r.offset), bufferBytes))
		if err := thrift.NewDecoder(input).Decode(&header); err != nil || header.CompressedPageSize < 0 {
			return 0, false
		}
		r.offset += int64(input.BytesRead()) + int64(header.CompressedPageSize)
		if header.Type != parquetformat.DictionaryPage {
			r.dataPages++
		}
		if r.dataPages > index {
			v2 := &header.DataPageHeaderV2.V
			isEmpty := header.CompressedPageSize == v2.DefinitionLevelsByteLength && header.UncompressedPageSize == header.CompressedPageSize
			return int(v2.NumValues), header.Type == parquetformat.DataPageV2 && isEmpty && v2.NumValues >= 0 && v2.NumNulls == v2.NumValues
		}
	}
	return 0, false
}
