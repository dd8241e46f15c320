.PHONY: build demo test test-peers bench lint

build:
	go build -o bin/proa ./cmd/proa

demo: build
	go run ./test/demo

test:
	go test -timeout 20m ./...

# Runs proa beside programs that others wrote, which it installs with micromamba.
# One part alone: make test-peers PEERS=differential
PEERS ?= ...
test-peers: build
	go test -tags peers -count 1 -p 1 -timeout 60m -v ./test/peers/$(PEERS)

bench: build
	go run ./test/bench $(BENCH)

lint:
	go build ./...
	go vet -tags peers ./...
	golangci-lint run
