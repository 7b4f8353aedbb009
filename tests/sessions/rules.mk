# The simulator of whole sessions, and its long mode.

# It shares these with the store's simulator, but compiles them again for larger files.
SESSIONS_SOURCES := $(wildcard tests/sessions/*.c) \
	$(patsubst %,tests/simulator/%.c,chance disk faulty_counter faulty_file machine memory tally)
SESSIONS_WRAPPED := $(shell sed -n 's/^SIM_WRAP(\(.*\));/\1/p' tests/sessions/*.c)
SESSIONS_LINK = $(SIMULATOR_LINK) $(SESSIONS_WRAPPED:%=-Wl,--wrap=%) $(SERVER_LIBS)

# $(call sessions,VARIANT,FOLDER)
define sessions
build/objects/$(1)/sessions/%.o: %.c mk/c.mk
	@mkdir -p $$(@D)
	$$($(1)_CC) $$(COMMON) -DSQLITE_CORE -DSIM_PAGES=4096 -c $$< -o $$@

$(2)/sessions: $$(call objects,$(1)/sessions,$$(SESSIONS_SOURCES)) build/objects/$(1)/libserver.a
	@mkdir -p $$(@D)
	$$($(1)_CC) $$^ $$(SESSIONS_LINK) -o $$@
endef

$(eval $(call sessions,checked,build))
$(eval $(call sessions,asan,build/asan))

tests: build/sessions build/asan/sessions

.PHONY: long long-sessions
long: long-sessions
long-sessions: build/sessions
	build/sessions ordinary 100001 500
	build/sessions oblivious 200001 120
