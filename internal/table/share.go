package table

// A share is the rows of a file from one fraction of its size up to another.
// Adjacent shares hold each row once, in order.
type share struct{ from, to float64 }

var wholeFile = share{0, 1}

func (s share) contains(position float64) bool {
	return position >= s.from && (position < s.to || s.to == 1)
}

// indexRange returns the share's part of n items.
func (s share) indexRange(n int) (from, to int) {
	return int(s.from*float64(n) + 0.5), int(s.to*float64(n) + 0.5)
}

// A fileShare is a share of one of several files.
type fileShare struct {
	path string
	share
}

// splitFiles divides the concatenated files into parts of equal size in bytes, and returns one of them.
func splitFiles(paths []string, sizes []int64, part, parts int) (shares []fileShare) {
	var total, start int64
	for _, size := range sizes {
		total += max(size, 1)
	}
	from, to := total*int64(part)/int64(parts), total*int64(part+1)/int64(parts)
	for i, size := range sizes {
		size = max(size, 1)
		if first, last := max(from-start, 0), min(to-start, size); first < last {
			shares = append(shares, fileShare{paths[i], share{float64(first) / float64(size), float64(last) / float64(size)}})
		}
		start += size
	}
	return shares
}
