# The library that kills a server at a chosen write.

build/crash_points.so: build/objects/library/tests/life/crash_points.o
	$(release_CC) -shared $^ $(LINK) -o $@

tests: build/crash_points.so
