// Package sheaf turns many small calls into few large ones, and accounts for
// every item.
//
// A [Buffer] collects items and hands them to a function in batches, by count,
// size or time. Its backlog is bounded, a batch that fails is retried, and each
// accepted item is in the end either delivered or handed back. A [Batcher] also
// gives each item an answer, and a [Keyed] buffer keeps a batch for each key.
// A [Scope] closes them all in the right order.
//
// Beside this package, backoff describes retries, pace debounces and throttles,
// spool keeps a backlog on disk, stream publishes to a log, riverbatch enqueues
// River jobs, and otelsheaf reports metrics and traces.
//
// Buffers, batchers and scopes are safe for concurrent use. They hold no
// goroutine or timer while idle, once the log is written and no key is pausing,
// and work inside a testing/synctest bubble.
package sheaf
