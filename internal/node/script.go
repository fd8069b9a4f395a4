package node

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/redis/rueidis"
)

//go:embed lua/*.lua
var sources embed.FS

var batchScript, adminScript = newScript("batch"), newScript("admin")

type script struct{ source, sha string }

func newScript(name string) script {
	source := expand(name)
	sum := sha1.Sum([]byte(source))
	return script{source: source, sha: hex.EncodeToString(sum[:])}
}

// expand returns a Lua file with each line "--include name" replaced by that file.
func expand(name string) string {
	text, err := sources.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	var source strings.Builder
	for line := range strings.Lines(string(text)) {
		if included, ok := strings.CutPrefix(strings.TrimSpace(line), "--include "); ok {
			line = expand(included)
		}
		source.WriteString(line)
	}
	return source.String()
}

// eval runs s, and sends its source if the server has not cached it. The call is
// not over until then, so nothing that waits for it can overtake the fallback.
func (c *conn) eval(s script, args []string) (rueidis.RedisMessage, error) {
	reply, err := c.do(c.client.B().Evalsha().Sha1(s.sha).Numkeys(0).Arg(args...).Build())
	if refused, ok := errors.AsType[*RefusedError](err); ok && refused.Cause == noScript {
		return c.do(c.client.B().Eval().Script(s.source).Numkeys(0).Arg(args...).Build())
	}
	return reply, err
}
