import type { Context } from '../database/context.js';
import { listRuns, type RunJson } from '../schedules/history.js';
import type { OverrideInput, ScheduleInput } from '../schedules/input.js';
import * as manage from '../schedules/manage.js';
import { presentSchedule, presentSchedules, type ScheduleJson } from '../schedules/present.js';
import { previewTiming } from '../schedules/preview.js';
import { listSchedules, type ScheduleQuery } from '../schedules/query.js';
import { getSchedule, type StoredSchedule } from '../schedules/store.js';

type Timing = Pick<ScheduleInput, 'zone' | 'triggers' | 'exclusions'>;

export class Schedules {
  constructor(private readonly context: Context) {}

  async list(query?: ScheduleQuery): Promise<ScheduleJson[]> {
    return presentSchedules(this.context, (await listSchedules(this.context, query)).schedules);
  }

  get(id: number): Promise<ScheduleJson> {
    return this.present(getSchedule(this.context, id));
  }

  create(schedule: ScheduleInput): Promise<ScheduleJson> {
    return this.present(manage.createSchedule(this.context, schedule));
  }

  /** Changes the configured values that are given. */
  update(id: number, changes: Partial<ScheduleInput>): Promise<ScheduleJson> {
    return this.present(manage.updateSchedule(this.context, id, changes));
  }

  /** Sets or resets runtime values, which win over the configured ones. */
  override(id: number, values: OverrideInput): Promise<ScheduleJson> {
    return this.present(manage.overrideSchedule(this.context, id, values));
  }

  hold(id: number): Promise<ScheduleJson> {
    return this.present(manage.holdSchedule(this.context, id));
  }

  release(id: number): Promise<ScheduleJson> {
    return this.present(manage.releaseSchedule(this.context, id));
  }

  cancel(id: number): Promise<ScheduleJson> {
    return this.present(manage.cancelSchedule(this.context, id));
  }

  runNow(id: number): Promise<ScheduleJson> {
    return this.present(manage.runScheduleNow(this.context, id));
  }

  async delete(id: number): Promise<void> {
    await manage.deleteSchedule(this.context, id);
  }

  /** Its latest runs, newest first. */
  runs(id: number, limit = 50): Promise<RunJson[]> {
    return listRuns(this.context, id, { limit });
  }

  /** When a schedule with this timing would run, were it saved now. */
  preview(timing: Timing, count?: number): Date[] {
    return previewTiming(timing, this.context.clock.now(), count).times;
  }

  private async present(schedule: Promise<StoredSchedule>): Promise<ScheduleJson> {
    return presentSchedule(this.context, await schedule);
  }
}
