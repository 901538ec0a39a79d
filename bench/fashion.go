package main

import (
	"cmp"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
)

const fashionPixels = 28 * 28

// fashionDir is where Debian's dataset-fashion-mnist puts its files.
func fashionDir() string {
	return cmp.Or(os.Getenv("DESCENT_FASHION_MNIST"), "/usr/share/datasets/fashion-mnist")
}

// fashion loads the "train" or "t10k" part of Fashion-MNIST, with pixels from 0 to 1.
func fashion(part string) (pixels []float32, labels []float64, err error) {
	images, err := readIDX(part+"-images-idx3-ubyte.gz", 16)
	if err != nil {
		return nil, nil, err
	}
	pixels = make([]float32, len(images))
	for i, v := range images {
		pixels[i] = float32(v) / 255
	}
	classes, err := readIDX(part+"-labels-idx1-ubyte.gz", 8)
	for _, class := range classes {
		labels = append(labels, float64(class))
	}
	return pixels, labels, err
}

func readIDX(name string, header int) ([]byte, error) {
	file, err := os.Open(filepath.Join(fashionDir(), name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(unpacked)
	return data[min(header, len(data)):], err
}
