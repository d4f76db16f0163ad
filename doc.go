// Package sheaf turns many small calls into few large ones, and accounts for
// every item.
//
// A [Buffer] collects items and hands them to a function in batches, by count,
// size or time. Its backlog is bounded, a batch that fails is retried, and each
// accepted item is in the end either delivered or handed back.
//
// All types are safe for concurrent use. They hold no goroutine or timer while
// idle, and work inside a testing/synctest bubble.
package sheaf
