// Command task says who it is and ends. It fails if its index in a Job is among its arguments.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
)

func main() {
	host, err := os.Hostname()
	if err != nil {
		log.Fatal(err)
	}
	index := os.Getenv("JOB_COMPLETION_INDEX")
	fmt.Printf("task %q on %s\n", index, host)
	if slices.Contains(os.Args[1:], index) {
		os.Exit(42)
	}
}
