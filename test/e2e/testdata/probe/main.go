// Command probe connects to the address in its first argument, sends the second if there is one, and
// prints the answer.
package main

import (
	"io"
	"log"
	"net"
	"os"
	"time"
)

func main() {
	conn, err := net.DialTimeout("tcp", os.Args[1], 30*time.Second)
	if err == nil && len(os.Args) > 2 {
		_, err = io.WriteString(conn, os.Args[2])
	}
	if err == nil {
		_, err = io.Copy(os.Stdout, conn)
	}
	if err != nil {
		log.Fatal(err)
	}
}
