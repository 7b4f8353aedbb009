# The simulator, and its long mode.

SIMULATOR_SOURCES := $(STORE_SOURCES) $(wildcard tests/simulator/*.c)
SIMULATOR_LINK := $(LINK) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc $(STORE_LIBS)

build/simulator: $(call objects,release,$(SIMULATOR_SOURCES))
	$(release_CC) $^ $(SIMULATOR_LINK) -o $@

build/asan/simulator: $(call objects,asan,$(SIMULATOR_SOURCES))
	@mkdir -p $(@D)
	$(asan_CC) $^ $(SIMULATOR_LINK) -o $@

tests: build/simulator build/asan/simulator

.PHONY: long long-simulator
long: long-simulator
long-simulator: build/simulator
	build/simulator faults 100001 10000
	build/simulator hostile 200001 500
	build/simulator upkeep 300001 300
	build/simulator crashes 1 0 1000000
