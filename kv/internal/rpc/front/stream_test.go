package front

import (
	"errors"
	"io"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// unwritable is the size of a request that is past a stream's window. Its client is
// still writing when a server that has not read the request closes the stream.
const unwritable = 32 << 20

// atStreamLimit returns a client of a server that refuses every further stream.
func atStreamLimit(t *testing.T) *Client {
	const limit = budget.Limit(2 << 20)
	return crowd(t, limit, limit.Streams(), func(c *Client) { _ = c.Administer(t.Context(), AdminRequest{}, io.Discard) })
}

func TestRefusalReachesAClientThatIsStillWriting(t *testing.T) {
	err := atStreamLimit(t).Administer(t.Context(), AdminRequest{Args: make([]byte, unwritable)}, io.Discard)
	if !errors.Is(err, fault.ErrOverloaded) {
		t.Errorf("got %v", err)
	}
}

func TestAdminRequestPastTheLimitIsRefusedAsTooLarge(t *testing.T) {
	c := crowd(t, 0, 0, nil)
	for _, size := range []int{maxStreamRequest, unwritable} {
		if err := c.Administer(t.Context(), AdminRequest{Args: make([]byte, size)}, io.Discard); !errors.Is(err, fault.ErrTooLarge) {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
}

func TestRefusedWatchStreamSaysWhy(t *testing.T) {
	again, err := atStreamLimit(t).watchOneNode(t.Context(), cell.Range{}, func(cell.Event) bool { return true })
	if !again || !errors.Is(err, fault.ErrOverloaded) {
		t.Errorf("got %v, and would try again: %t", err, again)
	}
}
