//go:build !linux

package table

import "os"

func growPipeBuffer(*os.File) {}
