package web

import (
	"cmp"
	"embed"
	"net/http"
	"path"
)

//go:embed page
var pageFiles embed.FS

// pagePolicy lets the page use its own files and this port, and nothing else.
// Trusted Types makes the browser refuse any string as markup, so not even a
// mistake in a script can turn a key into HTML.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func servePage(w http.ResponseWriter, r *request) error {
	name := cmp.Or(r.key, "index.html")
	body, err := pageFiles.ReadFile("page/" + name)
	if err != nil {
		return &httpError{http.StatusNotFound, "no_such_path", "the live page has no such file"}
	}
	// Not mime.TypeByExtension: that asks the system, which may call a script
	// plain text, and a browser then refuses to run it.
	contentType := map[string]string{
		".html": "text/html; charset=utf-8",
		".css":  "text/css; charset=utf-8",
		".js":   "text/javascript; charset=utf-8",
		".svg":  "image/svg+xml",
	}[path.Ext(name)]
	w.Header().Set("Content-Security-Policy", pagePolicy)
	writeBody(w, http.StatusOK, contentType, body)
	return nil
}
