; Values that our IR has no type for. It names no target, so it suits each.
%pair = type { i8, i24 }

@format = private constant [4 x i8] c"%d\0A\00"
@bits = global <{ i24, i8, %pair }> <{ i24 -2, i8 7, %pair { i8 1, i24 65537 } }>, align 1
@wide = global i200 -3
@own = thread_local global i32 40
@other = alias i32, ptr @counter
@counter = global i32 0
@targets = constant [2 x ptr] [ptr blockaddress(@jump, %one), ptr blockaddress(@jump, %two)]
@llvm.global_ctors = appending global [2 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 65535, ptr @set, ptr null },
  { i32, ptr, ptr } { i32 65535, ptr @double, ptr null }]

declare i32 @printf(ptr, ...)
declare i33 @llvm.fshl.i33(i33, i33, i33)
declare { i8, i1 } @llvm.smul.with.overflow.i8(i8, i8)
declare i16 @llvm.vector.reduce.add.v4i16(<4 x i16>)
declare ptr @llvm.threadlocal.address.p0(ptr)

define internal void @double() {
  %old = load i32, ptr @counter
  %new = shl i32 %old, 1
  store i32 %new, ptr @counter
  ret void
}

define internal void @set() {
  store i32 21, ptr @other
  ret void
}

define void @show(i32 %number) {
  call i32 (ptr, ...) @printf(ptr @format, i32 %number)
  ret void
}

define internal i32 @jump(i64 %index) {
  %entry = getelementptr inbounds [2 x ptr], ptr @targets, i64 0, i64 %index
  %target = load ptr, ptr %entry
  indirectbr ptr %target, [label %one, label %two]
one:
  br label %two
two:
  %result = phi i32 [ 1, %one ], [ 2, %0 ]
  ret i32 %result
}

define internal fastcc { i1, [2 x i64], double } @several(i1 %flag) {
  %a = insertvalue { i1, [2 x i64], double } { i1 false, [2 x i64] [i64 5, i64 6], double 1.5 }, i1 %flag, 0
  ret { i1, [2 x i64], double } %a
}

define i32 @main() {
start:
  %narrow = load i24, ptr @bits, align 1
  %halved = sdiv i24 %narrow, 2
  store i24 %halved, ptr @bits, align 1
  %word = load i32, ptr @bits, align 1
  call void @show(i32 %word)                              ; the fourth byte is padding
  %field = load i24, ptr getelementptr (i8, ptr @bits, i64 9), align 1
  %long = zext i24 %field to i33
  %turned = call i33 @llvm.fshl.i33(i33 %long, i33 %long, i33 50)
  %low = trunc i33 %turned to i32
  call void @show(i32 %low)                               ; 0x10001 turned by 17
  %product = call { i8, i1 } @llvm.smul.with.overflow.i8(i8 -64, i8 3)
  %overflowed = extractvalue { i8, i1 } %product, 1
  %minus = sext i1 %overflowed to i32
  call void @show(i32 %minus)

  %limbs = load i200, ptr @wide
  %square = mul i200 %limbs, 1267650600228229401496703205376
  %down = ashr i200 %square, 99
  %small = trunc i200 %down to i32
  call void @show(i32 %small)                             ; -3 * 2^100 / 2^99

  %lanes = bitcast i64 1125912791875585 to <4 x i16>
  %mixed = shufflevector <4 x i16> %lanes, <4 x i16> splat (i16 100), <4 x i32> <i32 3, i32 0, i32 4, i32 3>
  %less = icmp slt <4 x i16> %mixed, <i16 5, i16 1, i16 101, i16 4>
  %mask = bitcast <4 x i1> %less to i4
  %masked = zext i4 %mask to i32
  call void @show(i32 %masked)
  %sum = call i16 @llvm.vector.reduce.add.v4i16(<4 x i16> %mixed)
  %total = zext i16 %sum to i32
  call void @show(i32 %total)

  %all = call fastcc { i1, [2 x i64], double } @several(i1 true)
  %six = extractvalue { i1, [2 x i64], double } %all, 1, 1
  %index = sub nuw i64 %six, 5
  %two = call i32 @jump(i64 %index)
  call void @show(i32 %two)
  %mine = call ptr @llvm.threadlocal.address.p0(ptr @own)
  %forty = atomicrmw umax ptr %mine, i32 50 seq_cst
  %swapped = cmpxchg ptr %mine, i32 50, i32 %forty acquire monotonic
  %fifty = extractvalue { i32, i1 } %swapped, 0
  switch i32 %fifty, label %end [ i32 50, label %last
                                  i32 51, label %last ]
end:
  ret i32 1
last:
  %constructed = load i32, ptr @counter
  call void @show(i32 %constructed)
  ret i32 0
}
