.PHONY: build demo test test-peers test-faults bench lint

build:
	go build -o bin/proa ./cmd/proa

demo: build
	go run ./test/demo

test:
	go test -vet off -timeout 20m ./...

# Runs proa beside programs that others wrote, which it installs with micromamba.
# One part alone: make test-peers PEERS=differential
PEERS ?= ...
test-peers: build
	go test -tags peers -count 1 -p 1 -timeout 60m -v ./test/peers/$(PEERS)

# Runs three servers through 400 seeded faults, and then breaks each promise on purpose. It needs root.
FAULTS ?= -rounds 8 -faults 50 -sabotage
test-faults:
	CI=true go test -count 1 -timeout 60m -v ./test/faults $(FAULTS)

bench: build
	go build -o bin/etcd ./test/bench/etcd
	go run ./test/bench $(BENCH)

lint:
	go build ./...
	go vet -tags peers ./...
	golangci-lint run
