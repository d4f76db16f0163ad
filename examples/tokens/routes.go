package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"unicode/utf8"
)

//go:embed page.html
var page string

const maxPrompt = 4 << 10

func routes(replies *replier, followers *followers) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		fmt.Fprint(w, page)
	})
	mux.HandleFunc("POST /replies", func(w http.ResponseWriter, r *http.Request) {
		startReply(w, r, replies)
	})
	mux.Handle("GET /replies/{name}", followers)
	mux.HandleFunc("POST /replies/{name}/cut", func(w http.ResponseWriter, r *http.Request) {
		followers.cut(r.PathValue("name"))
		w.WriteHeader(http.StatusNoContent)
	})
	return http.NewCrossOriginProtection().Handler(mux)
}

// startReply takes the body as a prompt, and says where to follow the reply.
func startReply(w http.ResponseWriter, r *http.Request, replies *replier) {
	prompt, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPrompt))
	var tooLarge *http.MaxBytesError
	switch {
	case errors.As(err, &tooLarge):
		http.Error(w, fmt.Sprintf("the prompt is over %d bytes", maxPrompt), http.StatusRequestEntityTooLarge)
		return
	case err != nil || len(prompt) == 0 || !utf8.Valid(prompt):
		http.Error(w, "the prompt must be some UTF-8 text", http.StatusBadRequest)
		return
	}
	name, err := replies.start(r.Context(), string(prompt))
	if err != nil {
		unavailable(w, err)
		return
	}
	w.Header().Set("Location", "/replies/"+name)
	w.WriteHeader(http.StatusCreated)
}

func unavailable(w http.ResponseWriter, err error) {
	log.Print(err)
	http.Error(w, "replies are unavailable just now", http.StatusServiceUnavailable)
}
