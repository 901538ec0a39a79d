// Package table reads delimited text, workbooks, Parquet and other formats as
// one stream of typed blocks, so that types and missing values are decided once.
package table

import "errors"

// Kind is what a column holds.
type Kind uint8

// The kinds of column.
const (
	Empty  Kind = iota // no value seen
	Number             // a float64
	Text               // one of a set of levels
	Time               // a date, with or without a time: seconds since 1970 on the written local clock
	Clock              // a time of day alone: seconds since midnight
)

// Column describes one column of a file.
type Column struct {
	Name    string // unique in the file and trimmed; the number from 1 where the file gives none
	Unnamed bool   // the file has a header, and this column's cell in it is blank
	Kind    Kind
	// Notation is how the cells are written. It is final after a successful scan.
	Notation Notation
	// Categorical and Boolean are declared by a typed source, and imply Text.
	Categorical, Boolean bool
	// ZeroPadded marks Text whose cells are all digits, such as 02134. It can be read as Number.
	ZeroPadded bool

	manyValues  bool // it has too many distinct numbers or dates for them to be labels
	shortPadded bool // it is Number, but has cells such as 07
}

// Field asks a scan for one column.
type Field struct {
	Column int
	// Kind is how to read the column. Any column can be read as Text. A cell
	// that is neither missing nor of this kind is an error naming its location.
	// Empty asks for the column's own kind, whatever that turns out to be.
	Kind Kind
	// Notation, unless nil, is that of the column in the training file. Another
	// unit is then an error, two-digit years take its century, and its decimal
	// mark and date order apply unless the file shows its own.
	Notation *Notation
	// Verbatim, with the kind Text, keeps each cell as it was written, apart from its quotes. Only an empty cell is missing.
	Verbatim bool
}

// Options settle what a file cannot show by itself. The zero value asks for
// everything to be inferred.
type Options struct {
	NA        []string // further tokens that mean missing
	Delimiter string   // one character, "tab", or "space" for runs of spaces and tabs
	Decimal   string   // "." or ","
	Header    string   // "yes", "no", or the number of the line that holds the names
	Encoding  string   // a name from the WHATWG Encoding standard, such as "windows-1252"
	Sheet     string   // a workbook's sheet, by name or by number from 1
	DateOrder string   // "dmy", "mdy" or "ymd"
	// Expect lists columns that the caller knows of, from a model or from flags,
	// as evidence about the header and about kinds that a few rows cannot show.
	Expect []Column
	// KeepRecords yields exactly one row for each record after the header, as
	// prediction needs. Only an empty line is no record.
	KeepRecords bool
	// Format1 applies the rules under which models of format 1 were trained: times
	// are converted to UTC, two-digit years run from 1969 to 2068, and a column's
	// unit, which may be K or M, is inferred from this file and dropped.
	Format1 bool
	// OnePass promises a single scan, so that a pipe need not be kept on disk.
	// Totals cannot be verified in one pass, so it goes with KeepRecords.
	OnePass bool
	// Threads bounds how many files are opened at once; 0 means one for each core.
	Threads int
}

// Block is a run of consecutive rows. Where blocks begin depends on the file
// alone, never on the thread count. Its slices are reused after Commit returns.
type Block struct {
	Index int // counts the blocks of a file from 0, in order
	Rows  int // may be 0
	// Values holds Rows × len(fields) cells, row by row. NaN is a missing cell,
	// and no cell is infinite. A Text cell is an index into Levels[field].
	Values []float64
	// Levels holds, for each Text field, this block's distinct trimmed values in
	// order of first appearance. The strings may be kept.
	Levels [][]string

	// LIBSVM features in compressed rows: row r has the entries from
	// RowStart[r] up to RowStart[r+1], with indices as the file writes them, ascending.
	RowStart []int32
	Indices  []int32
	Entries  []float64
}

// Sink receives the blocks of a scan. Each block goes to Process and then to
// Commit, on one worker, before that worker takes another. Either may be nil.
type Sink struct {
	Process func(worker int, b *Block) error // runs on many workers at once
	Commit  func(worker int, b *Block) error // runs alone, in file order
}

// CellError is how a Sink rejects a cell. The scan reports it with the file,
// line and column.
type CellError struct {
	Row, Field int // within the block
	Problem    string
}

func (e *CellError) Error() string { return e.Problem }

// ErrRetyped ends a scan that found, past the rows sampled, that a field's kind
// or notation is not what Columns said. Columns has been corrected: scan again.
// It is never returned for a field that has a Notation, nor under Format1.
var ErrRetyped = errors.New("table: a column changed its kind")
