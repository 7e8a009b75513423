package matrix

import (
	"context"
	"crypto/rand"
	"net/http"

	"maunium.net/go/mautrix"

	"github.com/matrix-connector/operator/connector/event"
)

const probeType = "dev.matrixconnector.probe"

// Ping asks the homeserver to call the connector. It returns ErrNoPing if the homeserver cannot.
func (c *Client) Ping(ctx context.Context) error {
	body := mautrix.ReqAppservicePing{TxnID: rand.Text()}
	err := c.As("").write(ctx, http.MethodPost, path{"v1", "appservice", c.config.AppserviceID, "ping"}, body, nil)
	if lacksRoute(err) {
		return ErrNoPing
	}
	return err
}

// Probe makes the homeserver push an event, by writing in a room where the connector's user is alone.
func (c *Client) Probe(ctx context.Context) error {
	c.probing.Lock()
	defer c.probing.Unlock()
	own := c.As(c.config.OwnUserID)
	if c.probeRoom == "" {
		roomID, err := own.findProbeRoom(ctx)
		if err != nil {
			return err
		}
		c.probeRoom = roomID
	}
	_, err := own.putEvent(ctx, c.probeRoom, probeType, rand.Text(), struct{}{})
	if IsRefusal(err) {
		c.probeRoom = ""
	}
	return err
}

func (u User) findProbeRoom(ctx context.Context) (string, error) {
	rooms, err := u.JoinedRooms(ctx)
	if err != nil {
		return "", err
	}
	for _, roomID := range rooms {
		mark, err := u.CreationMark(ctx, roomID)
		if err != nil {
			return "", err
		}
		if mark != nil && mark.ID == probeType {
			return roomID, nil
		}
	}
	return u.CreateRoom(ctx, NewRoom{Name: "Matrix Connector probe"}, event.Mark{ID: probeType})
}
