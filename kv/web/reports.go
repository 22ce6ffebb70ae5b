package web

import "net/http"

func (h *handler) status(w http.ResponseWriter, r *request) error {
	ctx, cancel := r.call()
	defer cancel()
	status, err := h.db.Status(ctx)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, status)
}

func (h *handler) where(w http.ResponseWriter, r *request) error {
	ctx, cancel := r.call()
	defer cancel()
	location, err := h.db.Where(ctx, r.key)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, location)
}
