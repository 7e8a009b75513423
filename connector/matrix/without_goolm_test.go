//go:build !goolm

package matrix_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/matrix-connector/operator/connector/matrix"
)

func TestBuildWithoutGoolmSendsNothingIntoAnEncryptedRoom(t *testing.T) {
	user := fakeUser(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("got %s %s", r.Method, r.URL.Path)
		}
		fmt.Fprint(w, `{"algorithm":"m.megolm.v1.aes-sha2"}`)
	})
	for _, out := range []matrix.Outgoing{matrix.Compose(matrix.Text{Markdown: "hi"})[0], matrix.ComposeFile(matrix.File{Name: "a"})} {
		if _, err := user.Send(t.Context(), "!r", out, newMark()); !errors.Is(err, matrix.ErrEncryptionUnavailable) {
			t.Errorf("got %v", err)
		}
	}
}
