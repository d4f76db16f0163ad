package sheaf

// Stats is one consistent snapshot of the accounts, in which
//
//	Accepted == Delivered + Failed + Dropped + Canceled + Queued + Sending
type Stats struct {
	Accepted  int64 // items taken by an add
	Delivered int64 // items that the handler confirmed
	Failed    int64 // items given up after a failure, or left at Close
	Dropped   int64 // items shed from a full backlog
	Canceled  int64 // items removed by Cancel, or withdrawn by a Do that stopped waiting
	Queued    int64 // items waiting now
	Sending   int64 // items under way now, pauses included

	Refused int64 // items of adds that returned an error
	Retries int64 // attempts after a batch's first

	// Batches started, each under the first of these reasons that held.
	BySize    int64 // MaxSize was reached
	ByBytes   int64 // MaxBytes was reached
	ByFlush   int64 // Flush or Close covered the front item
	ByTime    int64 // the front item was due
	ByBacklog int64 // the backlog was full
}
