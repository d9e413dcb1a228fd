// A local that is not changed after setjmp keeps its value.
#include <setjmp.h>
#include <stdio.h>
static jmp_buf env; volatile int N=9;
__attribute__((noinline)) void work(int t) { if (t > 4) longjmp(env, 1); }
int main(void) {
    int a=0,b=0,c=0,d=0,e=0,f=0,g=0,h=0,j=0,k=0,l=0,m=0,o=0;
    int A,B,C,D,E,F,G,H,J,K,L,M,O;
    for (int t = 0; t < N; t++) {
        if (t == 2) {
            A=a;B=b;C=c;D=d;E=e;F=f;G=g;H=h;J=j;K=k;L=l;M=m;O=o;
            if (setjmp(env)) { printf("%d %d %d %d %d %d %d %d %d %d %d %d %d\n",A,B,C,D,E,F,G,H,J,K,L,M,O); return 0; }
        }
        work(t); a+=1;b+=2;c+=3;d+=4;e+=5;f+=6;g+=7;h+=8;j+=9;k+=10;l+=11;m+=12;o+=13;
    }
}
