# The library that makes an interrupt late.

build/late_interrupt.so: build/objects/library/tests/limits/late_interrupt.o
	$(release_CC) -shared $^ $(LINK) -o $@

tests: build/late_interrupt.so
