package live

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string][2]string{
		"":                       {"127.0.0.1", ""},
		"8080":                   {"127.0.0.1", "8080"},
		" :8080 ":                {"127.0.0.1", "8080"},
		"LocalHost":              {"127.0.0.1", ""},
		"http://localhost:8080/": {"127.0.0.1", "8080"},
		"127.0.0.2 : 0":          {"127.0.0.2", "0"},
		"::1":                    {"::1", ""},
		"[::1]:8080":             {"::1", "8080"},
	} {
		host, port, err := splitAddress(typed)
		require.NoError(t, err, typed)
		require.Equal(t, want, [2]string{host, port}, typed)
	}
	for _, typed := range []string{"0.0.0.0:80", "[::]:80", "192.0.2.1", "example.com", "localhost:http", "me:secret@localhost"} {
		_, _, err := splitAddress(typed)
		require.Error(t, err, typed)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestGuardAdmitsOnlyItsOwnPageAndPrograms(t *testing.T) {
	handler := guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, c := range []struct {
		method, path, host, origin, site string
		admitted                         bool
	}{
		{"POST", "/api/faults", "127.0.0.1:7379", "", "", true},
		{"POST", "/api/faults", "LOCALHOST:7379", "http://localhost:7379", "same-origin", true},
		{"GET", "/api/state", "[::1]:7379", "", "none", true},
		{"GET", "/", "localhost:7379", "", "cross-site", true},
		{"GET", "/", "rebound.example:7379", "", "none", false},
		{"POST", "/api/faults", "rebound.example:7379", "http://rebound.example:7379", "same-origin", false},
		{"GET", "/api/state", "127.0.0.1.example", "", "", false},
		{"POST", "/api/faults", "localhost:7379", "http://localhost:3000", "", false},
		{"POST", "/api/faults", "localhost:7379", "null", "", false},
		{"GET", "/board", "localhost:7379", "", "cross-site", false},
	} {
		request, response := httptest.NewRequest(c.method, c.path, nil), httptest.NewRecorder()
		request.Host, request.Header = c.host, http.Header{"Origin": {c.origin}, "Sec-Fetch-Site": {c.site}}
		handler.ServeHTTP(response, request)
		require.Equal(t, c.admitted, response.Code == http.StatusOK, "%+v", c)
		require.Contains(t, response.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'")
	}
}
