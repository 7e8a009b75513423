package sender

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/matrix-connector/operator/connector/matrix"
)

const (
	// settleTime lets a request whose answer was lost end at the homeserver, and show in the
	// room's history, before it is looked for. It doubles with each failure, up to longestWait.
	settleTime  = 2 * time.Second
	longestWait = 30 * time.Second
	// maxFences keeps a send that fails for days from filling its room with them.
	maxFences = 5
)

// lane is what this process knows of a seat beyond the store. Its zero value is the
// cautious one, and is what a restart leaves.
type lane struct {
	// certain is true while no queued send can have reached the room already.
	certain   bool
	notBefore time.Time
	// send is the id of the send that the other fields are about, or "" for whichever comes first.
	send string
	// fence is the transaction id of the fence that has to pass before the next attempt, if one has to.
	fence   string
	fences  int
	backoff time.Duration
}

// turnTo forgets the troubles of an earlier send, which has ended.
func (l *lane) turnTo(sendID string) {
	if l.send != "" && l.send != sendID {
		*l = lane{certain: l.certain}
	}
	l.send = sendID
}

// failed notes an attempt that may pass if it is made again.
func (l *lane) failed(err error) {
	l.backoff = min(max(settleTime, 2*l.backoff), longestWait)
	l.notBefore = time.Now().Add(max(l.backoff, matrix.RetryAfter(err)))
	l.certain = false
	if nothingSent := errors.Is(err, matrix.ErrEncryptionUnknown); !nothingSent && l.fences < maxFences {
		l.fence, l.fences = rand.Text(), l.fences+1
	}
}
