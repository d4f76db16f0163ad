// Package integration tests Sheaf against real servers, which each test starts
// on loopback and stops again. It is a module of its own, so that the library's
// users do not download the servers and drivers.
package integration
