# SQLITE_PREFIX=DIR builds the server against DIR/include/sqlite3.h and DIR/lib/libsqlite3.so, in
# place of the system's. The extension and the shell's library run on their host program's SQLite.

SQLITE_LIBS := -lsqlite3
ifneq ($(SQLITE_PREFIX),)
ifneq ($(words $(SQLITE_PREFIX)) $(filter /%,$(SQLITE_PREFIX)),1 $(SQLITE_PREFIX))
$(error SQLITE_PREFIX is '$(SQLITE_PREFIX)'; give an absolute path without spaces)
endif
SQLITE_DIRECTORY := $(abspath $(SQLITE_PREFIX))
$(foreach file,include/sqlite3.h lib/libsqlite3.so,$(if $(wildcard $(SQLITE_DIRECTORY)/$(file)),, \
	$(error $(SQLITE_DIRECTORY)/$(file) is missing; install SQLite there, or correct SQLITE_PREFIX)))
SQLITE_FLAGS := -isystem $(SQLITE_DIRECTORY)/include
SQLITE_LIBS += -L$(SQLITE_DIRECTORY)/lib -Wl,--enable-new-dtags,-rpath,$(SQLITE_DIRECTORY)/lib
endif

# Changing the prefix must compile the server again, so this file is rewritten when it changes.
SQLITE_MARKER := build/objects/sqlite-prefix
ifneq ($(file <$(SQLITE_MARKER)),prefix $(SQLITE_DIRECTORY))
$(shell mkdir -p build/objects && echo 'prefix $(SQLITE_DIRECTORY)' >$(SQLITE_MARKER))
endif
