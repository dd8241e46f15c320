module example.com/thrifty

go 1.26.8
