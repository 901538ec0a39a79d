// Command descent fits models and minimises functions by gradient descent.
package main

import (
	"os"

	"github.com/descent/descent/internal/cli"
)

func main() { os.Exit(cli.Main()) }
