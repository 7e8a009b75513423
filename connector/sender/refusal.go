package sender

import (
	"errors"
	"net/http"

	"github.com/matrix-connector/operator/connector/matrix"
	"github.com/matrix-connector/operator/connector/policy"
)

// Refusal words a final failure at the homeserver for an agent. It returns nil for one that may pass.
func Refusal(err error) *policy.Refusal {
	answer, answered := errors.AsType[*matrix.Error](err)
	switch {
	case errors.Is(err, matrix.ErrEncryptionUnavailable):
		return policy.Refuse(policy.EncryptionUnavailable, "The room is encrypted, and this connector cannot encrypt for you there. "+
			"Nothing was sent in plain text. Use an unencrypted room, or tell an admin.")
	case errors.Is(err, matrix.ErrTooLarge), answered && answer.Status == http.StatusRequestEntityTooLarge:
		return policy.Refuse(policy.TooLarge, "It is larger than the homeserver or this connector takes. Try something smaller.")
	case matrix.IsRefusal(err):
		return policy.Refuse(policy.HomeserverRefused, "The homeserver refused (%s: %.200s). Repeating the call will not help.", answer.Code, answer.Message)
	}
	return nil
}
