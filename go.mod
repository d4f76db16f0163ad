module github.com/sheaf/sheaf

go 1.25.0
