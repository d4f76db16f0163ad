module github.com/sheaf/sheaf

go 1.25

// Whoever requires Sheaf is moved up to these, so the x modules are as old as bbolt allows.
require (
	go.etcd.io/bbolt v1.4.3
	golang.org/x/sys v0.29.0
	golang.org/x/term v0.28.0
)
