// Loaded with --import, this sets a process's idea of the time CLOCK_SKEW_MS away from the truth.
const skewMs = Number(process.env.CLOCK_SKEW_MS);
const trueNow = Date.now;

globalThis.Date = new Proxy(Date, {
  construct: (target, args, kind) =>
    Reflect.construct(target, args.length > 0 ? args : [trueNow() + skewMs], kind),
});
Date.now = () => trueNow() + skewMs;
Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + skewMs });
