.PHONY: manuals

# Man pages and shell completion, laid out as under /usr.
manuals:
	mkdir -p dist/share/man/man1 dist/share/bash-completion/completions dist/share/zsh/site-functions dist/share/fish/vendor_completions.d
	go run -tags manpages ./cmd/ballast manpages dist/share/man/man1
	go run ./cmd/ballast completion bash >dist/share/bash-completion/completions/ballast
	go run ./cmd/ballast completion zsh >dist/share/zsh/site-functions/_ballast
	go run ./cmd/ballast completion fish >dist/share/fish/vendor_completions.d/ballast.fish
