# A simulator in which the file WEAKENED, an edited copy of the source ORIGINAL, takes its place.
# Warnings are off, because taking a check out leaves unused names behind.

ifdef WEAKENED
$(WEAKENED:.c=): $(WEAKENED) build/simulator
	$(checked_CC) $(LANGUAGE) -w $< \
		$(call objects,checked,$(filter-out $(ORIGINAL),$(SIMULATOR_SOURCES))) \
		$(SIMULATOR_LINK) -o $@
endif
