// Command proa is Kubernetes in one program.
package main

import (
	"os"

	"github.com/proa-run/proa/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
