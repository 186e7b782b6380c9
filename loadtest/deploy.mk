.PHONY: dist check-install check-deploy

ARCHITECTURES ?= amd64 arm64

# Archives and Debian packages, in dist/. See docs/install.md.
dist: build
	rm -rf dist
	$(MAKE) manuals
	scripts/package $(ARCHITECTURES)

check-install:
	scripts/check-install

# See docs/deployment.md for the programs that it needs.
check-deploy: build
	scripts/check-deploy
