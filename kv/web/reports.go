package web

import "net/http"

func (h *handler) status(w http.ResponseWriter, r *request) error {
	ctx, cancel := r.call()
	defer cancel()
	status, err := r.db.Status(ctx)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, status)
}

func (h *handler) where(w http.ResponseWriter, r *request) error {
	ctx, cancel := r.call()
	defer cancel()
	location, err := r.db.Where(ctx, r.key)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, location)
}
