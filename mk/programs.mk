# The Node, Go and Java programs of the tests and examples, with the packages that they pin.
#
#   make -f mk/programs.mk [FOLDER]
#
# A folder with   gets
# package.json    FOLDER/node_modules, since Node looks nowhere else
# go.mod          build/programs/FOLDER/main
# pom.xml         build/programs/FOLDER/lib and build/programs/FOLDER/classes

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDEXPANSION:

OUT := build/programs
folders_with = $(patsubst %/$(1),%,$(wildcard $(addsuffix /$(1),examples/* tests/* tests/*/*)))
NODE := $(call folders_with,package.json)
GO := $(call folders_with,go.mod)
JAVA := $(call folders_with,pom.xml)

.PHONY: all $(NODE) $(GO) $(JAVA)
all: $(NODE) $(GO) $(JAVA)
$(NODE): %: %/node_modules/.package-lock.json
$(GO): %: $(OUT)/%/main
$(JAVA): %: $(OUT)/%/classes

%/node_modules/.package-lock.json: %/package.json %/package-lock.json
	@echo "Installing the npm packages of $*"
	cd $* && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error
	touch $@

# Most of the time goes into Go's own library, which compiles much faster without optimization.
# These go one after another, so that each finds that library in Go's cache.
$(OUT)/%/main: %/go.mod %/go.sum $$(wildcard $$*/*.go)
	@echo "Building $*"
	mkdir -p $(@D)
	cd $* && CGO_ENABLED=0 flock $(CURDIR)/$(OUT) $(CURDIR)/scripts/go build -buildvcs=false \
	    -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o $(CURDIR)/$@ .
	touch $@

# Programs that run this briefly are slowed down by the JVM's optimizing compiler.
BRIEF_JVM := -XX:TieredStopAtLevel=1 -XX:+UseSerialGC

.PRECIOUS: $(OUT)/%/lib
$(OUT)/%/lib: %/pom.xml
	@echo "Installing the Maven packages of $*"
	rm -rf $@ $@.new
	MAVEN_OPTS="$(BRIEF_JVM) $$MAVEN_OPTS" mvn --batch-mode --quiet --strict-checksums --file $< \
	    -DoutputDirectory=$(CURDIR)/$@.new initialize
	mv $@.new $@

$(OUT)/%/classes: $(OUT)/%/lib $$(wildcard $$*/src/main/java/*.java)
	@echo "Building $*"
	rm -rf $@
	javac $(BRIEF_JVM:%=-J%) -encoding UTF-8 -Xlint:all,-path -proc:none -cp '$</*' -d $@ \
	    $(filter %.java,$^) || { rm -rf $@; exit 1; }
