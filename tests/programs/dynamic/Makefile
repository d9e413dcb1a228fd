CFLAGS = -O2 -Wall -MMD -MP $(SYSROOT)

program: main.o libshapes.so libunits.a
	$(CC) $(SYSROOT) -o $@ main.o -L. -lshapes -Wl,-u,units -Wl,-Bstatic -lunits -Wl,-Bdynamic -Wl,-rpath,'$$ORIGIN'

libshapes.so: shapes.o
	$(CC) $(SYSROOT) -shared -Wl,-soname,libshapes.so.1 -o libshapes.so.1 $^
	ln -sf libshapes.so.1 $@

libunits.a: units.o
	$(AR) rcs $@ $^

shapes.o: CFLAGS += -fPIC

-include *.d
