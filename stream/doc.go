// Package stream publishes values one at a time to an append-only log, in
// batches, and reads them back without a gap, a duplicate or a reordering.
//
// A [Publisher] buffers and encodes the values, and appends them to a [Store]:
// [Memory], or one from the redisstore or natsstore package. What it has written
// is always a prefix of what was pushed, whatever fails. [Read] and [Follow]
// iterate over a stream's records, whose offsets count from 1.
package stream
