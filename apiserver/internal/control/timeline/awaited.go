package timeline

import (
	"strconv"

	"github.com/miniplane/miniplane/apiserver/internal/rest"
)

// Around shows a call what skips have left out, and marks the watches that feed a guest's caches. Such a cache
// can't add to a request but through its ListOptions, so its ticket is in `limit`, which means nothing to a watch.
func (t *Timeline) Around(c *rest.Call, next rest.Handler) error {
	done, err := t.showAll(c)
	defer done()
	if err != nil {
		return err
	}
	if c.Verb == "watch" {
		ticket, err := strconv.ParseInt(c.Query.Get("limit"), 10, 64)
		c.Awaited = err == nil && t.idle.Claim(ticket, c.GVR())
	}
	return next(c)
}
