module github.com/sheaf/sheaf/integration

go 1.26.0

require github.com/sheaf/sheaf v0.0.0

replace github.com/sheaf/sheaf => ../
