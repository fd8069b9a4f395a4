package live

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/quorumlock/quorumlock/chaos/internal/timeline"
)

const maxBody = 4 << 10

//go:embed page
var files embed.FS

var templates = template.Must(template.New("").Funcs(drawing).ParseFS(files, "page/*.html"))

// requestError is one that the caller can mend.
type requestError struct {
	status int
	text   string
}

func (r requestError) Error() string { return r.text }

func badRequest(format string, args ...any) error {
	return requestError{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func conflict(format string, args ...any) error {
	return requestError{http.StatusConflict, fmt.Sprintf(format, args...)}
}

// Handler serves the page and the API, to loopback hosts and its own origin only.
func (p *Playground) Handler() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
			if err := serve(w, r); err != nil {
				writeError(w, err)
			}
		})
	}
	// A control answers with the state that it has led to.
	control := func(pattern string, do func(*http.Request) error) {
		handle(pattern, func(w http.ResponseWriter, r *http.Request) error {
			if err := do(r); err != nil {
				return err
			}
			return writeJSON(w, http.StatusOK, p.state())
		})
	}

	handle("GET /{$}", p.render("page.html"))
	handle("GET /board", p.render("board.html"))
	handle("GET /page.css", serveStyle)
	mux.HandleFunc("GET /page.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "page/page.js") })

	control("GET /api/state", func(*http.Request) error { return nil })
	handle("POST /api/faults", p.postFault)
	control("DELETE /api/faults/{id}", p.deleteFault)
	control("DELETE /api/faults", func(*http.Request) error { return p.undoAll() })
	control("DELETE /api/alarms", func(*http.Request) error { p.clearAlarms(); return nil })
	control("POST /api/reset", func(*http.Request) error { return p.reset() })
	control("POST /api/tour", p.postTour)
	control("POST /api/tour/next", func(*http.Request) error { return p.next() })
	control("DELETE /api/tour", func(*http.Request) error { p.leaveTour(); return nil })
	return guard(mux)
}

func (p *Playground) render(name string) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, _ *http.Request) error {
		var page bytes.Buffer
		if err := templates.ExecuteTemplate(&page, name, p.state()); err != nil {
			return err
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = page.WriteTo(w) // fails only if the caller has gone
		return nil
	}
}

func serveStyle(w http.ResponseWriter, _ *http.Request) error {
	own, err := files.ReadFile("page/page.css")
	if err == nil {
		w.Header().Set("Content-Type", "text/css; charset=utf-8")
		_, _ = io.WriteString(w, string(timeline.Style())+string(own))
	}
	return err
}

func (p *Playground) postFault(w http.ResponseWriter, r *http.Request) error {
	asked, err := decode[fault](r)
	if err != nil {
		return err
	}
	struck, err := p.strike(asked)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, struck)
}

func (p *Playground) deleteFault(r *http.Request) error {
	id, err := strconv.Atoi(r.PathValue("id"))
	if err != nil {
		return badRequest("a fault's id is a number, not %q", r.PathValue("id"))
	}
	return p.undo(id)
}

func (p *Playground) postTour(r *http.Request) error {
	asked, err := decode[struct{ Name string }](r)
	if err != nil {
		return err
	}
	return p.startTour(asked.Name)
}

func decode[T any](r *http.Request) (body T, err error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, badRequest("the body must be a JSON object of at most %d bytes: %v", maxBody, err)
	}
	return body, nil
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) error {
	encoded, err := json.Marshal(body)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(append(encoded, '\n'))
	}
	return err
}

func writeError(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if refused, ok := errors.AsType[requestError](err); ok {
		status = refused.status
	}
	_ = writeJSON(w, status, map[string]string{"error": err.Error()})
}

// sameName compares names as people type them: "Node-2" is "node 2".
func sameName(a, b string) bool {
	bare := strings.NewReplacer(" ", "", "-", "", "_", "", "\t", "", "\n", "")
	return strings.EqualFold(bare.Replace(a), bare.Replace(b))
}
